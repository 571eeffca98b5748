# Run with `make bazel-test`, which supplies Python and its packages.

package(default_visibility = ["//visibility:public"])

licenses(["notice"])

py_library(
    name = "fedcount_lib",
    srcs = glob(["fedcount/**/*.py"]),
    data = ["fedcount/py.typed"],
)

py_binary(
    name = "fedcount_cli",
    srcs = ["fedcount/__main__.py"],
    main = "fedcount/__main__.py",
    deps = [":fedcount_lib"],
)

SHARED_BY_EXAMPLES = [
    "examples/models.py",
    "examples/rounds.py",
]

py_library(
    name = "examples_lib",
    srcs = SHARED_BY_EXAMPLES,
    imports = ["examples"],
    deps = [":fedcount_lib"],
)

[
    py_binary(
        name = script[:-3].replace("/", "_"),
        srcs = [script],
        main = script,
        deps = [":examples_lib"],
    )
    for script in glob(
        ["examples/*.py"],
        exclude = SHARED_BY_EXAMPLES + ["examples/*_test.py"],
    )
]

py_library(
    name = "test_support",
    testonly = True,
    srcs = glob(
        [
            "fuzz/*.py",
            "tests/support/*.py",
            "tools/reference.py",
        ],
        exclude = ["fuzz/__main__.py"],
    ),
    data = [
        "CHANGELOG.md",
        "README.md",
    ] + glob([
        "benchmarks/*.py",
        "docs/**",
        "examples/**",
        "tests/_no_data/sizes/*",
        "tests/releases/**",
    ]),
    deps = [":fedcount_lib"],
)

# By the end of a test's name: the only environment that can run it, and whether it is slow.
TAGS = {
    "_current_test.py": "current",
    "_flower_oldest_test.py": "current",
    "_flower_test.py": "current",
    "_language_test.py": "language",
    "custom_aggregator_test.py": "tff",
    "_old_tff_test.py": "current",
    "_other_tff_test.py": "current",
    "_tff_test.py": "tff",
    "aggregators_tff_test.py": "slow",
    "algorithms_tff_test.py": "slow",
    "docs_tff_test.py": "slow",
}

[
    py_test(
        name = test[:-3].replace("/_", "_").replace("/", "_"),
        timeout = "long",
        srcs = [test],
        main = test,
        tags = [tag for ending, tag in TAGS.items() if test.endswith(ending)],
        deps = [":test_support"],
    )
    for test in glob([
        "examples/*_test.py",
        "tests/**/*_test.py",
    ])
]
