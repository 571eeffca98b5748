# Each target builds the environments it needs, under .venvs/, from requirements/.
PYTHON ?= python3
ENV := $(PYTHON) tools/envs.py
FUZZ_SECONDS ?= 180
# Without it, every run would compile TensorFlow's modules again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick-test lint bench bench-flower fuzz fuzz-chains bazel-test install-test docs pins clean
.PHONY: test-tff test-language test-current test-flower-oldest test-oldest test-newest
.PHONY: test-current-frameworks test-current-no-data test-old-tff

demo:
	@env=$$($(ENV) --best) && "$$env/bin/python" examples/demo.py
	@env=$$($(ENV) current) && printf '\n== A Flower app, rehearsed with no server\n\n' && \
		"$$env/bin/fedcount" rehearse examples/flower_pytorch --nodes 4

# The longest suites start first.
test:
	@for name in --best language current flower-oldest flower-1.5 flower-1.9 oldest newest; do \
		$(ENV) $$name >/dev/null || exit; done
	@$(MAKE) --no-print-directory -k -j3 $(if $(filter output-sync,$(.FEATURES)),--output-sync) \
		test-current-no-data test-tff test-current-frameworks test-flower-oldest test-language \
		test-oldest test-newest

# One environment, with no framework.
quick-test: test-newest

# In CI, a machine that can't have TFF is a failure.
test-tff:
	@if $(ENV) --has-tff; then env=$$($(ENV) tff) && echo "== TFF 0.87" && \
		"$$env/bin/python" -m pytest tests --suite=tff examples; else test -z "$$CI"; fi

test-language:
	@env=$$($(ENV) language) && echo "== federated-language, TensorFlow and Keras 3" && \
		"$$env/bin/python" -m pytest tests --suite=language

# In two halves, as the whole would keep the other suites waiting.
test-current: test-current-frameworks test-current-no-data

test-current-frameworks:
	@env=$$($(ENV) current) && echo "== PyTorch, JAX and the newest Flower" && \
		"$$env/bin/python" -m pytest tests --suite=current --ignore=tests/_no_data

test-current-no-data:
	@env=$$($(ENV) current) && echo "== Rehearsals without data" && \
		"$$env/bin/python" -m pytest tests/_no_data --suite=current

test-flower-oldest:
	@$(ENV) flower-1.5 >/dev/null && $(ENV) flower-1.9 >/dev/null
	@env=$$($(ENV) flower-oldest) && echo "== Flower 1.22, and scripts on 1.5 and 1.9" && \
		"$$env/bin/python" -m pytest tests --suite=flower-oldest

test-oldest test-newest: test-%:
	@env=$$($(ENV) $*) && echo "== No TensorFlow, $$("$$env/bin/python" --version)" && \
		"$$env/bin/python" -m pytest tests --suite=bare

# Older releases of TFF take 6 GB more, so `make test` leaves them out.
test-old-tff:
	@for name in floors tff-0.61 tff-0.24 newest; do $(ENV) $$name >/dev/null || exit; done
	@echo "== TFF 0.33, with each dependency at its floor" && \
		.venvs/floors/bin/python -m pytest tests --suite=floors
	@echo "== TFF 0.61" && .venvs/tff-0.61/bin/python -m pytest tests --suite=tff-0.61
	@echo "== TFF 0.24 and 0.61, through --python" && \
		.venvs/newest/bin/python -m pytest tests --suite=other-tff

lint:
	@env=$$($(ENV) lint) && PATH="$$env/bin:$$PATH" && set -x && \
		ruff check . && ruff format --check . && mypy && lint-imports

# Each environment runs the benchmarks of its own frameworks.
bench:
	@if $(ENV) --has-tff; then env=$$($(ENV) tff) && "$$env/bin/python" -m benchmarks tff $(BENCH); fi
	@env=$$($(ENV) current) && "$$env/bin/python" -m benchmarks current $(BENCH)

# These start real Flower servers and clients, on loopback.
bench-flower:
	@env=$$($(ENV) current) && "$$env/bin/python" -m benchmarks.wire
	@env=$$($(ENV) current) && old=$$($(ENV) flower-1.5) && \
		"$$env/bin/python" -m benchmarks.script_wire "$$old/bin/python"

fuzz:
	@env=$$($(ENV) fuzz) && "$$env/bin/python" -m fuzz $(FUZZ_SECONDS) $(FUZZ)
	@test -n "$(FUZZ)" || $(MAKE) --no-print-directory fuzz-chains

# Without data, no size that an update's values decide may be exact.
fuzz-chains:
	@env=$$($(ENV) current) && "$$env/bin/python" -m fuzz.chains $(FUZZ_SECONDS) $(SEED)

bazel-test:
	@env=$$($(ENV) --best) && sh tools/bazel_test.sh "$$env"

install-test:
	@uv=$$($(ENV) uv) && PYTHON="$(PYTHON)" sh tools/install_test.sh "$$uv/bin/uv"

docs:
	@env=$$($(ENV) newest) && "$$env/bin/python" -m tools.reference
	@$(ENV) --has-tff && env=$$($(ENV) tff) && "$$env/bin/python" -m tools.update_docs

pins:
	@uv=$$($(ENV) uv) && sh tools/update_pins.sh "$$uv/bin/uv"

clean:
	rm -rf .venvs .fuzz
