// SPDX-License-Identifier: BSD-2-Clause

import java.io.FileInputStream;
import java.io.IOException;
import java.net.URL;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.Scanner;
import javax.net.ssl.HttpsURLConnection;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;

/** URL CERTIFICATE: for each path on standard input, prints the status or "error". */
public class Get {
    public static void main(String[] arguments) throws Exception {
        var store = KeyStore.getInstance("PKCS12");
        store.load(null, null);
        store.setCertificateEntry("test", CertificateFactory.getInstance("X.509")
                .generateCertificate(new FileInputStream(arguments[1])));
        var trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(store);
        var context = SSLContext.getInstance("TLS");
        context.init(null, trust.getTrustManagers(), null);
        HttpsURLConnection.setDefaultSSLSocketFactory(context.getSocketFactory());

        for (var paths = new Scanner(System.in); paths.hasNextLine();) {
            try {
                var url = new URL(arguments[0] + paths.nextLine());
                System.out.println(((HttpsURLConnection) url.openConnection()).getResponseCode());
            } catch (IOException failure) {
                System.out.println("error");
            }
        }
    }
}
