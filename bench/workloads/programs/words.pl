# Counts words and pairs of words, and ranks them.
use strict;
my (%words, %pairs, $previous);
while (my $line = <>) {
    for my $word ($line =~ /(\w+)/g) {
        (my $stem = $word) =~ s/[aeiou]+$//;
        $words{$stem}++;
        $pairs{substr($previous // '', 0, 2) . " $stem"}++;
        $previous = $word;
    }
}
my @ranked = sort { $pairs{$b} <=> $pairs{$a} or $a cmp $b } keys %pairs;
printf "%d %d %s\n", scalar keys %words, scalar @ranked, $ranked[0];
