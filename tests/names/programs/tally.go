// A method with code inlined two deep, which runs as many rounds as the argument says.
package main

import (
	"os"
	"strconv"
)

type tally struct{ sum uint32 }

func twist(bits uint32) uint32 {
	return bits*2654435761 ^ bits>>7
}

func stir(bits uint32) uint32 {
	return twist(bits+1) + 7
}

//go:noinline
func (t *tally) partition(rounds int) {
	for i := 0; i < rounds; i++ {
		t.sum = stir(t.sum)
	}
}

func main() {
	rounds, _ := strconv.Atoi(os.Args[1])
	new(tally).partition(rounds)
}
