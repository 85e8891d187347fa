// rescue WORD: a deferred function, which runs under a panic or Goexit, goes by the word.
package main

import (
	"os"
	"runtime"
)

var balance int

//go:noinline
func credit() { balance++ }

//go:noinline
func debit() { balance-- }

func main() {
	defer func() {
		recover()
		if os.Args[1][0] == 'c' {
			credit()
		} else {
			debit()
		}
		os.Exit(0)
	}()
	if len(os.Args) > 2 {
		runtime.Goexit()
	}
	panic("always")
}
