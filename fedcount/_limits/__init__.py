"""The one place where a limit and a value give a verdict: held, broken or unknown.

`check`, `sweep` and the assertions each make a `Budget` and call `judge.judge`. A limit is a row
of `table.LIMITS`, which gives its key in a budget, its keyword, and its option of `sweep`.
"""
