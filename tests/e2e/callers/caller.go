// SPDX-License-Identifier: BSD-2-Clause
// Usage: caller METHOD URL. Calls once for each line of input, and prints the status or the error.
package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
)

func call(method, url string) (int, error) {
	request, err := http.NewRequest(method, url, nil)
	if err != nil {
		return 0, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, err
}

func main() {
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		if status, err := call(os.Args[1], os.Args[2]); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println(status)
		}
	}
}
