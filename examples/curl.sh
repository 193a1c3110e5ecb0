#!/bin/sh
# Track over plain HTTP, and print each result as a line of JSON.
#
#   examples/curl.sh 111,98,25,101 frames/*.jpg
set -eu
server=${KEEPSIGHT_SERVER:-http://127.0.0.1:8000}
box=$1 first=$2
shift 2

call() {
    # The key goes through standard input, as other users can read a command's arguments.
    printf '%s' "${KEEPSIGHT_API_KEY:+Authorization: Bearer $KEEPSIGHT_API_KEY}" |
        curl --silent --show-error --fail-with-body --header @- "$@"
}

session=$(call --data-binary "@$first" "$server/v1/sessions?box=$box") || {
    echo "$session" >&2
    exit 1
}
id=$(echo "$session" | grep -o '"id":"[^"]*' | head -n 1 | cut -d '"' -f 4) # or: jq -r .id

for frame in "$@"; do
    call --data-binary "@$frame" "$server/v1/sessions/$id/frames"
    echo
done
call --request DELETE "$server/v1/sessions/$id"
