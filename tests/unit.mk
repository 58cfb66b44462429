# The cmocka tests: one program for each tests/unit/*/test_*.c, always under ASan and UBSan.

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*/test_*.c))

.PHONY: unit
ifdef SANITIZE
unit: $(UNIT_TESTS)
	$(Q)status=0; for test in $^; do $$test || status=1; done; exit $$status
else
unit: ## build and run the unit tests
	$(Q)$(MAKE) --no-print-directory SANITIZE=1 unit
endif

$(UNIT_TESTS): %: %.o $(BUILD)/libnetbreaker.a
	$(call say,LINK,$@)
	$(Q)$(CC) $(NB_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(NB_LDLIBS) -lcmocka
