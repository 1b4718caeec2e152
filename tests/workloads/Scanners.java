import java.util.Arrays;

/** Two workers read all of one large array, which the main thread has filled. */
public class Scanners {
    private static final int WORKERS = 2;
    private static final long NANOSECONDS = 1_000_000_000L;

    private static volatile long lastSum;

    private static long sum(long[] values) {
        long sum = 0;
        for (long value : values) sum += value;
        return sum;
    }

    private static void scan(long[] values) {
        long end = System.nanoTime() + NANOSECONDS;
        while (System.nanoTime() < end) lastSum = sum(values);
    }

    public static void main(String[] arguments) {
        long[] values = new long[12 << 20];
        Arrays.fill(values, 1);
        for (int worker = 0; worker < WORKERS; worker++) {
            new Thread(() -> scan(values), "scanner-" + worker).start();
        }
    }
}
