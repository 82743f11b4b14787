# The real core in a simulated world. The linker lets the model take each takeover rule out.

MODEL := $(BUILD)/tests/model
MODEL_RULES := rule_no_working_master rule_all_accounted_for rule_best_ranked
HISTORIES ?= 20000
# Seeds with a sequence of faults that the first 20,000 lack. A count of 1 would print each trace.
RARE_HISTORIES := 216144 288160 511855 512423 568260 636222 789972

.PHONY: test-model test-model-million

$(MODEL): $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/model/*.c)) $(call objects,core)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(ALL_LDFLAGS) $(MODEL_RULES:%=-Wl,--wrap=%) -o $@ $^

test-model: $(MODEL)
	$(MODEL) --count $(HISTORIES)
	for seed in $(RARE_HISTORIES); do $(MODEL) --first $$seed --count 2 || exit 1; done
	for rule in 1 2 3; do $(MODEL) --without $$rule || exit 1; done

test-model-million:
	$(MAKE) test-model HISTORIES=1000000
