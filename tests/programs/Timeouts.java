import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.SocketTimeoutException;

/** A timed accept and a timed connect, both on its own loopback listener. A restarted wait would never time out. */
public final class Timeouts {
    static void accept(ServerSocket listener) throws IOException {
        listener.setSoTimeout(300);
        listener.accept();
    }

    /** Once the backlog is full, a connection gets no answer. */
    static void connect(ServerSocket listener) throws IOException {
        for (int i = 0; i < 20; i++) new Socket().connect(listener.getLocalSocketAddress(), 300);
    }

    public static void main(String[] args) throws Exception {
        try (ServerSocket listener = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            try {
                accept(listener);
            } catch (SocketTimeoutException e) {
                System.out.println("accept timed out");
            }
            try {
                connect(listener);
            } catch (SocketTimeoutException e) {
                System.out.println("connect timed out");
            }
        }
    }
}
