# The small Go and Java programs through which the tests call with those runtimes' own clients.

CALLERS := $(BUILD)/tests/e2e/helpers/go-caller $(BUILD)/tests/e2e/helpers/Caller.class

e2e-helpers: $(CALLERS)

$(BUILD)/tests/e2e/helpers/go-caller: tests/e2e/callers/caller.go
	$(call say,GO,$@)
	$(Q)CGO_ENABLED=0 GOCACHE=$(abspath $(BUILD))/go-cache go build -o $@ $<

$(BUILD)/tests/e2e/helpers/Caller.class: tests/e2e/callers/Caller.java
	$(call say,JAVAC,$@)
	$(Q)javac -d $(@D) $<
