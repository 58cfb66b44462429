// SPDX-License-Identifier: BSD-2-Clause
// URL CERTIFICATE: for each path on standard input, prints the status or "error".

const fs = require("fs");
const https = require("https");
const readline = require("readline");

const [url, certificate] = process.argv.slice(2);
const agent = new https.Agent({ keepAlive: true, ca: fs.readFileSync(certificate) });

readline.createInterface({ input: process.stdin }).on("line", (path) => {
  https
    .get(url + path, { agent }, (response) => {
      response.resume().on("end", () => console.log(String(response.statusCode)));
    })
    .on("error", () => console.log("error"));
});
