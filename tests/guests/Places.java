import java.nio.file.Files;
import java.nio.file.Path;
import java.util.function.IntSupplier;

/** Has every kind of instruction and table that a probe moves. Its first run never ends by itself. */
public class Places {
    static int dense(int n) {
        switch (n) {
            case 0: return 10;
            case 1: return 11;
            case 2: return 12;
            default: return -1;
        }
    }

    static int sparse(int n) {
        switch (n) {
            case -1000: n += 30_000; break;
            case 2: n *= 7; break;
            case 1_000_000: return 0;
        }
        return n;
    }

    static String uninitialised(boolean flag) {
        if (flag) System.out.print("");
        return new StringBuilder(flag ? "yes" : "no").reverse().toString();
    }

    static String thrown(String missing) {
        try {
            synchronized (Places.class) {
                return missing.trim();
            }
        } catch (NullPointerException e) {
            return e.getMessage() + " on line " + e.getStackTrace()[0].getLineNumber();
        }
    }

    static void beforeTheKill() throws Exception {
        Thread.sleep(1_000_000);
    }

    static void recover() {
        System.out.println("recovered");
    }

    public static void main(String[] arguments) throws Exception {
        long sum = 1L << 40;
        for (int n = -1000; n < 1000; n++) {
            int m = n;
            IntSupplier both = () -> dense(m) + sparse(m);
            sum += both.getAsInt();
        }
        System.out.println(sum + " " + uninitialised(true) + uninitialised(false) + " " + thrown(null));
        if (arguments.length == 0) return;
        Path started = Path.of(arguments[0]);
        if (Files.exists(started)) {
            recover();
            Thread.sleep(1_000_000);
        }
        Files.createFile(started);
        beforeTheKill();
    }
}
