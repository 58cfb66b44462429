# The long runs. docs/testing.md says what they check.

SOAK_SECONDS ?= 1800
SOAK_SEED ?= 1
SOAK_CALLS ?= 1000000
SOAK := PYTHONPATH=tools:tests/e2e /usr/bin/python3 -B -m soak

.PHONY: soak soak-healthy
soak: ## real traffic under faults and sanitizers, as root (SOAK_SECONDS=1800 SOAK_SEED=1)
	$(Q)$(MAKE) --no-print-directory SANITIZE= BUILD=build e2e-helpers
	$(Q)$(MAKE) --no-print-directory SANITIZE=1 BUILD=build/sanitize all
	$(Q)NETBREAKER=build/sanitize/netbreaker $(SOAK) faults $(SOAK_SECONDS) $(SOAK_SEED)

soak-healthy: all ## a million healthy calls under the defaults, as root (SOAK_CALLS=1000000)
	$(Q)$(MAKE) --no-print-directory SANITIZE= BUILD=build e2e-helpers
	$(Q)NETBREAKER=$(BUILD)/netbreaker $(SOAK) healthy $(SOAK_CALLS)
