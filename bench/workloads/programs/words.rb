# Groups words by their letters, and sends the groups through JSON.
require "json"
Entry = Struct.new(:word, :count)
counts = Hash.new(0)
File.foreach(ARGV[0]) { |line| line.split.each { |word| counts[word.sub(/[aeiou]+\z/, "")] += 1 } }
groups = counts.map { |word, count| Entry.new(word, count) }.group_by { |e| e.word.chars.sort.join }
ranked = groups.sort_by { |key, entries| [-entries.sum(&:count), key] }
puts JSON.parse(JSON.generate(ranked.map { |key, entries| [key, entries.map(&:to_h)] })).size
