// A function that spends its time suspended.
package main

import "time"

//go:noinline
func nap() { time.Sleep(20 * time.Millisecond) }

func main() { nap() }
