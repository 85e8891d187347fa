// Counts the stems of words with streams and regular expressions, and ranks them.
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

public class Words {
    public static void main(String[] arguments) throws Exception {
        Pattern ending = Pattern.compile("[aeiou]+$");
        Map<String, Long> counts = Files.lines(Path.of(arguments[0]))
            .flatMap(Pattern.compile(" ")::splitAsStream)
            .map(word -> ending.matcher(word).replaceAll(""))
            .collect(Collectors.groupingBy(stem -> stem, TreeMap::new, Collectors.counting()));
        counts.entrySet().stream().sorted(Map.Entry.<String, Long>comparingByValue().reversed())
            .limit(3).forEach(System.out::println);
    }
}
