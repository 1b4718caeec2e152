/** Spends its time in one method that the JIT compiles. */
public class Summer {
    static long sumScattered(long[] words, long seed) {
        long sum = 0;
        for (int i = 0; i < 10_000; i++) {
            seed = seed * 6364136223846793005L + 1;
            sum += words[(int) (seed >>> 41)];
        }
        return sum;
    }

    public static void main(String[] arguments) {
        var words = new long[1 << 23];
        long sum = 0;
        long end = System.nanoTime() + 600_000_000;
        while (System.nanoTime() < end) sum += sumScattered(words, System.nanoTime());
        System.out.println(sum);
    }
}
