"""How judged limits are told: in the report of `check`, an assertion's message, and a sweep."""
