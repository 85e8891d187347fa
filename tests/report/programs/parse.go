// usage: parse NUMBER [yield]
package main

import (
	"os"
	"runtime"
	"strconv"
)

//go:noinline
func complain() {}

func init() {
	runtime.LockOSThread()
}

func main() {
	_, err := strconv.Atoi(os.Args[1])
	if len(os.Args) > 2 {
		runtime.Gosched()
	}
	if err != nil {
		complain()
	}
}
