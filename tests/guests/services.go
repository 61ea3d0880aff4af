// Goroutines, HTTP on loopback, child processes and signals.
package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func goroutines() {
	results := make(chan int)
	var group sync.WaitGroup
	for n := 0; n < 100; n++ {
		group.Add(1)
		go func(n int) {
			defer group.Done()
			time.Sleep(time.Duration(n%5) * time.Millisecond)
			results <- n * n
		}(n)
	}
	go func() { group.Wait(); close(results) }()
	sum := 0
	for square := range results {
		sum += square
	}
	runtime.GC()
	fmt.Println("squares", sum)
}

func faults() {
	defer func() { fmt.Println("recovered", recover()) }()
	var nowhere *int
	fmt.Println(*nowhere)
}

func web() {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	url := "http://" + listener.Addr().String()
	http.HandleFunc("/digest", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%x", sha256.Sum256(must(io.ReadAll(r.Body))))
	})
	http.HandleFunc("/never", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	http.Handle("/", http.FileServer(http.Dir(os.Getenv("HOME"))))
	go http.Serve(listener, nil)

	for _, size := range []int{0, 1000, 3 << 20} {
		reply := must(http.Post(url+"/digest", "", bytes.NewReader(make([]byte, size))))
		fmt.Println(reply.Status, string(must(io.ReadAll(reply.Body))))
	}
	must(0, os.WriteFile(os.Getenv("HOME")+"/file", make([]byte, 100000), 0o600))
	fmt.Println("file", len(must(io.ReadAll(must(http.Get(url+"/file")).Body))))
	_, err := (&http.Client{Timeout: 20 * time.Millisecond}).Get(url + "/never")
	fmt.Println("timed out", os.IsTimeout(err))
}

func processes() {
	sort := exec.Command("sort")
	sort.Stdin = strings.NewReader("b\na\n")
	fmt.Printf("sorted %q\n", must(sort.Output()))
	fmt.Println(exec.Command("sh", "-c", "exit 4").Run())
	fmt.Println(exec.Command("./missing").Run())
	limit, cancel := context.WithCancel(context.Background())
	sleeper := exec.CommandContext(limit, "sleep", "100")
	must(0, sleeper.Start())
	cancel()
	fmt.Println(sleeper.Wait())

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	must(0, syscall.Kill(os.Getpid(), syscall.SIGUSR1))
	fmt.Println(<-signals)
}

func main() {
	goroutines()
	faults()
	web()
	processes()
	fmt.Println("done")
}
