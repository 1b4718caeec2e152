import java.util.HashMap;

/** Keeps the collector and the JIT busy. */
public class Table {
    public static void main(String[] arguments) {
        var table = new HashMap<String, int[]>();
        for (int i = 0; i < 4_000_000; i++) table.put("k" + i % 500_000, new int[] {i});
        System.out.println(table.size());
    }
}
