// Two functions of a secret: one takes the same way whatever it is, and one indexes by it.
package main

import (
	"crypto/subtle"
	"os"
)

var table [256][64]byte

//go:noinline
func compare(secret []byte) int {
	return subtle.ConstantTimeCompare(secret, []byte("a"))
}

//go:noinline
func lookUp(secret []byte) byte {
	return table[secret[0]][0]
}

func main() {
	secret := []byte(os.Args[1])
	println(compare(secret), lookUp(secret))
}
