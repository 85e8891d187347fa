// The fast paths of a mutex, which the compiler inlines.
package main

import "sync"

var lock sync.Mutex

func main() {
	lock.Lock()   /* lock */
	lock.Unlock() /* unlock */
}
