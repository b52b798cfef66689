import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import org.apache.catalina.connector.Connector;
import org.apache.catalina.startup.Tomcat;
import org.springframework.context.SmartLifecycle;
import org.springframework.context.support.GenericApplicationContext;

/** A Spring context on embedded Tomcat. Its shutdown hook stops the web, outbox and executor phases, in that order. */
public class Shop {
    static final Queue<String> outbox = new ConcurrentLinkedQueue<>();
    static final ExecutorService mailExecutor = Executors.newSingleThreadExecutor();
    static final ThreadPoolExecutor requestExecutor = (ThreadPoolExecutor) Executors.newFixedThreadPool(8);

    public static void main(String[] args) {
        Tomcat tomcat = createTomcat();
        GenericApplicationContext context = new GenericApplicationContext();
        for (Phase phase : new Phase[] {
            new Phase("executor", 1, () -> {}, () -> drain(mailExecutor)),
            new Phase("outbox", 2, () -> {}, Shop::flushOutbox),
            new Phase("web", 3, tomcat::start, () -> stopWebServer(tomcat)),
        }) {
            context.getBeanFactory().registerSingleton(phase.name, phase);
        }
        context.registerShutdownHook();
        context.refresh();
        tomcat.getServer().await();
    }

    static Tomcat createTomcat() {
        Tomcat tomcat = new Tomcat();
        tomcat.setBaseDir(System.getProperty("java.io.tmpdir") + "/shop-" + ProcessHandle.current().pid());
        Connector connector = tomcat.getConnector();
        connector.setPort(8080);
        connector.setProperty("address", "127.0.0.1");
        connector.getProtocolHandler().setExecutor(requestExecutor);
        Tomcat.addServlet(tomcat.addContext("", null), "order", new OrderServlet()).addMapping("/order");
        return tomcat;
    }

    static void stopWebServer(Tomcat tomcat) throws Exception {
        tomcat.getConnector().pause();
        drain(requestExecutor);
        tomcat.stop();
    }

    static void flushOutbox() {
        outbox.forEach(message -> mailExecutor.execute(() -> System.out.println("sent " + message)));
    }

    static void drain(ExecutorService executor) throws InterruptedException {
        executor.shutdown();
        executor.awaitTermination(20, TimeUnit.SECONDS);
    }

    static class OrderServlet extends HttpServlet {
        @Override
        protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
            System.out.println("request began");
            try {
                Thread.sleep(5000); // Longer than curfew waits before it signals a JVM.
            } catch (InterruptedException e) {
                throw new IOException(e);
            }
            outbox.add("the receipt");
            System.out.println("request done");
            response.getWriter().println("thanks");
        }
    }

    interface Action {
        void run() throws Exception;
    }

    /** Spring starts phases in ascending order, and stops them in descending order. */
    static class Phase implements SmartLifecycle {
        final String name;
        final int number;
        final Action onStart;
        final Action onStop;
        volatile boolean isRunning;

        Phase(String name, int number, Action onStart, Action onStop) {
            this.name = name;
            this.number = number;
            this.onStart = onStart;
            this.onStop = onStop;
        }

        void changeState(Action action, boolean shouldRun) {
            try {
                action.run();
            } catch (Exception e) {
                throw new IllegalStateException(name, e);
            }
            isRunning = shouldRun;
            System.out.println(name + (shouldRun ? " started" : " stopped"));
        }

        @Override public void start() { changeState(onStart, true); }
        @Override public void stop() { changeState(onStop, false); }
        @Override public void stop(Runnable callback) { stop(); callback.run(); }
        @Override public boolean isRunning() { return isRunning; }
        @Override public boolean isAutoStartup() { return true; }
        @Override public int getPhase() { return number; }
    }
}
