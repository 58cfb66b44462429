// SPDX-License-Identifier: BSD-2-Clause

// URL CERTIFICATE: for each path on standard input, prints the status or "error".
package main

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
)

func main() {
	os.Setenv("SSL_CERT_FILE", os.Args[2])
	for paths := bufio.NewScanner(os.Stdin); paths.Scan(); {
		if response, err := http.Get(os.Args[1] + paths.Text()); err != nil {
			fmt.Println("error")
		} else {
			response.Body.Close()
			fmt.Println(response.StatusCode)
		}
	}
}
