// SPDX-License-Identifier: BSD-2-Clause
// Warms ten HTTPS connections, says so, and after a line of input sends a request on each.

import java.io.FileInputStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse.BodyHandlers;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.ArrayList;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;

public class WarmPool {
    static SSLContext trusting(String path) throws Exception {
        var store = KeyStore.getInstance("JKS");
        store.load(null, null);
        var reader = CertificateFactory.getInstance("X.509");
        store.setCertificateEntry("server", reader.generateCertificate(new FileInputStream(path)));
        var trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(store);
        var context = SSLContext.getInstance("TLS");
        context.init(null, trust.getTrustManagers(), null);
        return context;
    }

    public static void main(String[] arguments) throws Exception {
        var context = trusting(arguments[0]);
        var request = HttpRequest.newBuilder(URI.create(arguments[1])).build();
        var clients = new ArrayList<HttpClient>();

        while (clients.size() < 10) {
            var client = HttpClient.newBuilder().sslContext(context).build();
            client.send(request, BodyHandlers.discarding());
            clients.add(client);
        }
        System.out.println("warm");
        System.in.read();
        for (var client : clients)
            client.sendAsync(request, BodyHandlers.discarding());
        Thread.sleep(Long.MAX_VALUE);
    }
}
