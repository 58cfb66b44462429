# The gRPC peer in Go, built from Debian's source packages so that nothing is fetched.

e2e-helpers: $(BUILD)/tests/e2e/helpers/grpc_peer

$(BUILD)/tests/e2e/helpers/grpc_peer: tests/e2e/helpers/grpc_peer.go
	$(call say,GO,$<)
	$(Q)GO111MODULE=off GOPATH=/usr/share/gocode GOCACHE=$(abspath $(BUILD))/go CGO_ENABLED=0 \
		go build -o $@ $<
