# The fuzzers: one libFuzzer program for each tests/fuzz/fuzz_NAME.c, under ASan and UBSan.
# It starts from tests/fuzz/seeds/NAME. What it learns and what breaks it go to build/fuzz.

FUZZ_SECONDS ?= 10
FUZZERS ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_RUNS := $(FUZZERS:%=fuzz-%)

.PHONY: fuzz $(FUZZ_RUNS)
ifdef FUZZING
fuzz: $(FUZZ_RUNS)

$(FUZZ_RUNS): fuzz-%: $(BUILD)/tests/fuzz/fuzz_%
	$(call say,FUZZ,$*)
	$(Q)mkdir -p $(BUILD)/corpus/$*
	$(Q)$< -max_total_time=$(FUZZ_SECONDS) -timeout=25 -artifact_prefix=$(BUILD)/$*- $(FUZZ_FLAGS) \
		$(BUILD)/corpus/$* $(wildcard tests/fuzz/seeds/$*) 2> $(BUILD)/$*.log || \
		{ tail -n 80 $(BUILD)/$*.log; exit 1; }
	$(Q)grep '^Done' $(BUILD)/$*.log

$(FUZZERS:%=$(BUILD)/tests/fuzz/fuzz_%): %: %.o $(BUILD)/libnetbreaker.a
	$(call say,LINK,$@)
	$(Q)$(CC) $(NB_CFLAGS) $(CFLAGS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(NB_LDLIBS)
else
fuzz: ## run each of FUZZERS (default: all) for FUZZ_SECONDS (default: 10)
	$(Q)$(MAKE) --no-print-directory FUZZING=1 SANITIZE=1 BUILD=build/fuzz CC=$(CLANG) \
		CFLAGS='-O1 -g -fsanitize=fuzzer-no-link' fuzz
endif
