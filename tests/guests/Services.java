import java.net.*;
import java.nio.ByteBuffer;
import java.nio.channels.*;
import java.nio.file.*;
import java.util.ArrayList;
import java.util.concurrent.*;

/** Threads, sockets, NIO and a child process. */
public class Services {
    static final InetSocketAddress ANY_PORT = new InetSocketAddress("127.0.0.1", 0);
    static final ExecutorService pool = Executors.newFixedThreadPool(4);

    static void threads() throws Exception {
        var squares = new ArrayList<Future<Integer>>();
        for (int i = 0; i < 100; i++) {
            int n = i;
            squares.add(pool.submit(() -> n * n));
        }
        int sum = 0;
        for (var square : squares) sum += square.get();
        System.gc();
        System.out.println("squares " + sum);
        System.out.println("poll " + new SynchronousQueue<>().poll(10, TimeUnit.MILLISECONDS));
        var sleeper = new Thread(() -> {
            try {
                Thread.sleep(100_000);
            } catch (InterruptedException expected) {
                System.out.println("interrupted");
            }
        });
        sleeper.start();
        sleeper.interrupt();
        sleeper.join();
    }

    static void sockets() throws Exception {
        try (var listener = new ServerSocket(); var client = new Socket()) {
            listener.bind(ANY_PORT);
            client.connect(listener.getLocalSocketAddress(), 100_000);
            var server = listener.accept();
            client.setSoTimeout(10);
            try {
                client.getInputStream().read();
            } catch (SocketTimeoutException expected) {
                System.out.println("timed out");
            }
            var received = pool.submit(() -> server.getInputStream().readAllBytes().length);
            client.getOutputStream().write(new byte[3 << 20]);
            client.shutdownOutput();
            System.out.println("received " + received.get());

            var accepting = pool.submit(() -> listener.accept());
            Thread.sleep(10);
            listener.close();
            try {
                accepting.get();
            } catch (ExecutionException expected) {
                System.out.println("closed " + expected.getCause().getClass());
            }
        }
    }

    static void channels(Path file) throws Exception {
        try (var selector = Selector.open(); var listener = ServerSocketChannel.open()) {
            listener.bind(ANY_PORT).configureBlocking(false).register(selector, SelectionKey.OP_ACCEPT);
            System.out.println("idle " + selector.select(10));
            pool.submit(selector::wakeup);
            System.out.println("woken " + selector.select());
            var client = SocketChannel.open(listener.getLocalAddress());
            System.out.println("acceptable " + selector.select());
            var server = listener.accept();
            System.out.println("sent " + FileChannel.open(file).transferTo(0, 5, client));
            System.out.println("read " + server.read(ByteBuffer.allocate(100)));
            client.close();
            System.out.println("end " + server.read(ByteBuffer.allocate(100)));
        }
    }

    static Path files() throws Exception {
        var first = Files.writeString(Path.of(System.getenv("HOME"), "first"), "hello");
        try (var file = FileChannel.open(first, StandardOpenOption.READ, StandardOpenOption.WRITE)) {
            System.out.println("locked " + file.lock().isValid());
            var mapped = file.map(FileChannel.MapMode.READ_WRITE, 0, 5);
            mapped.put((byte) 'j');
            mapped.force();
            file.force(true);
        }
        var copy = Files.copy(first, first.resolveSibling("copy"));
        Files.move(copy, first, StandardCopyOption.ATOMIC_MOVE);
        System.out.println(Files.readString(first));
        return first;
    }

    public static void main(String[] arguments) throws Exception {
        try {
            threads();
            sockets();
            channels(files());
            System.out.println("status " + new ProcessBuilder("sh", "-c", "exit 4").start().waitFor());
            System.out.println("done");
        } finally {
            pool.shutdownNow();
        }
    }
}
