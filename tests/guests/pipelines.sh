#!/bin/bash
set -u
cd "$HOME" || exit 1

seq 1 20000 | grep 7 | sort -rn | head -n 3
yes | head -n 2
echo "statuses ${PIPESTATUS[*]}"
seq 1 50000 | gzip | gzip -d | sha256sum
printf 'b\na\nb\n' | sort | uniq -c | sed 's/^ *//' | tr '[:lower:]' '[:upper:]'
diff <(seq 1 3) <(seq 2 4)

mkdir -p tree/inner
echo one >tree/inner/file
ln -s inner/file tree/link
cp -a tree copy
tar -cf - copy | tar -tf - | sort
mv copy moved
find moved -type f -print0 | xargs -0 cat
rm -r tree moved
ls

(
    sleep 0.05
    exit 3
) &
wait $!
echo "background $?"
timeout 0.05 sleep 100
echo "timeout $?"
trap 'echo trapped' USR1
kill -USR1 $$

mkfifo queue
echo "through a named pipe" >queue &
cat queue
wait

tr -d ' ' <<TEXT
a here document
TEXT
echo "done"
