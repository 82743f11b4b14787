# The real control loop and core in a simulated world. The linker lets the model take each takeover
# rule, and each fix of a known fault, out of them.

MODEL := $(BUILD)/tests/model
MODEL_WRAPS := $(shell grep -hoP '^WRAP.[^,]*, \K\w+' tests/model/*.c)
MUTATIONS := rule-1 rule-2 rule-3 fence-review phase-timers island-holds other-fabric order-ends \
	one-ranking whole-outage fence-again job-merge \
	proven-gone uncross unseen-removal true-commit
HISTORIES ?= 20000

.PHONY: test-model test-model-million

$(MODEL): $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/model/*.c)) \
	$(call objects,core supervisor/member) $(BUILD)/obj/src/qos/service/store.o $(LIBRARY)
	@mkdir -p $(@D)
	$(link) $(MODEL_WRAPS:%=-Wl,--wrap=%)

test-model: $(MODEL)
	$(MODEL) --count $(HISTORIES)
	for name in $(MUTATIONS); do $(MODEL) --count 20000 --without $$name || exit 1; done

test-model-million:
	$(MAKE) test-model HISTORIES=1000000
