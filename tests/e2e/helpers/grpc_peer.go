// SPDX-License-Identifier: BSD-2-Clause

// A gRPC server or client. grpc_peer.py says what both do.
package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/status"
)

// Messages are plain strings.
type text struct{}

func (text) Name() string                          { return "proto" }
func (text) Marshal(v interface{}) ([]byte, error) { return []byte(v.(string)), nil }
func (text) Unmarshal(data []byte, v interface{}) error {
	*v.(*string) = string(data)
	return nil
}

func obey(_ interface{}, stream grpc.ServerStream) error {
	var request string
	var messages, code, pauseMs int
	if err := stream.RecvMsg(&request); err != nil {
		return err
	}
	fmt.Println(request)
	fmt.Sscan(request, &messages, &code, &pauseMs)
	for ; messages > 0; messages-- {
		stream.SendMsg("message")
	}
	time.Sleep(time.Duration(pauseMs) * time.Millisecond)
	return status.Error(codes.Code(code), "")
}

func serve(address string) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(grpc.NewServer(grpc.UnknownServiceHandler(obey)).Serve(listener))
}

func callOnce(channel *grpc.ClientConn, line string) error {
	deadlineMs, message, _ := strings.Cut(line, " ")
	deadline, _ := time.ParseDuration(deadlineMs + "ms")
	ctx, cancel := context.WithTimeout(context.Background(), deadline)
	defer cancel()
	stream, err := channel.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/test.Peer/Obey")
	if err == nil {
		err = stream.SendMsg(message)
	}
	for err == nil {
		err = stream.RecvMsg(&message)
	}
	if err == io.EOF {
		return nil
	}
	return err
}

func call(address string) {
	channel, err := grpc.Dial(address, grpc.WithInsecure(),
		grpc.WithBackoffMaxDelay(100*time.Millisecond))
	if err != nil {
		log.Fatal(err)
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fmt.Println(uint32(status.Code(callOnce(channel, lines.Text()))))
	}
}

func main() {
	encoding.RegisterCodec(text{})
	map[string]func(string){"serve": serve, "call": call}[os.Args[1]](os.Args[2])
}
