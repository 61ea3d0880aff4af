// A node that writes one file from two call sites.
package main

import (
	"bufio"
	"fmt"
	"os"
	"time"
)

//go:noinline
func put(file *os.File) {
	out := bufio.NewWriter(file)
	out.WriteString("x")
	out.Flush()
}

//go:noinline
func compact(file *os.File) {
	fmt.Println("compacting")
	put(file)
	fmt.Println("compacted")
}

func main() {
	file, _ := os.OpenFile("log", os.O_WRONLY|os.O_CREATE, 0o600)
	for n := 1; ; n++ {
		time.Sleep(100 * time.Millisecond)
		if n%8 == 0 {
			compact(file)
		} else {
			put(file)
		}
	}
}
