import com.sun.net.httpserver.HttpServer;
import java.nio.file.*;
import java.util.concurrent.*;

/** Usage: Server PORT. A shutdown hook waits for the running requests. */
public class Server {
  static void logEvent(String event) throws java.io.IOException {
    Files.writeString(Path.of(System.getenv("EVENTS")), event + "\n", StandardOpenOption.APPEND);
  }

  static ExecutorService startServer(int port) throws java.io.IOException {
    var server = HttpServer.create(new java.net.InetSocketAddress("127.0.0.1", port), 0);
    var pool = Executors.newCachedThreadPool();
    server.setExecutor(pool);
    server.createContext("/", exchange -> {
      if (exchange.getRequestURI().getPath().equals("/slow")) {
        logEvent("work started");
        try { Thread.sleep(2000); } catch (InterruptedException ignored) {}
      }
      exchange.sendResponseHeaders(200, 4);
      exchange.getResponseBody().write("done".getBytes());
      exchange.close();
    });
    server.start();
    return pool;
  }

  public static void main(String[] args) throws Exception {
    var pool = startServer(Integer.parseInt(args[0]));
    Runtime.getRuntime().addShutdownHook(new Thread(() -> {
      pool.shutdown();
      try { pool.awaitTermination(30, TimeUnit.SECONDS); } catch (InterruptedException ignored) {}
    }));
    logEvent("started");
  }
}
