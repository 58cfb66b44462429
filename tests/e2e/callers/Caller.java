// SPDX-License-Identifier: BSD-2-Clause
// Usage: Caller METHOD URL. Calls once for each line of input, and prints the status or the error.

import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;
import java.util.Scanner;

public class Caller {
    public static void main(String[] arguments) throws InterruptedException {
        var client = HttpClient.newHttpClient();
        var request = HttpRequest.newBuilder(URI.create(arguments[1]))
                .method(arguments[0], BodyPublishers.noBody()).build();

        for (var input = new Scanner(System.in); input.hasNextLine(); input.nextLine()) {
            try {
                System.out.println(client.send(request, BodyHandlers.discarding()).statusCode());
            } catch (IOException error) {
                System.out.println(error);
            }
        }
    }
}
