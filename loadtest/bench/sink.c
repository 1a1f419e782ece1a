// The least that an HTTP server can do: discard each body, and send a reply of a given size.
// sink.py passes a listening socket's descriptor and that size.

#define _GNU_SOURCE
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define MOST_PEERS 256
#define READ_BYTES (1 << 18)

static char received[READ_BYTES + 1];
static char *reply;
static size_t reply_bytes;

// `left` is what is still to come of a body. Gives zero if the connection has ended.
static int serve(int peer, long long *left) {
  ssize_t count = read(peer, received, READ_BYTES);
  if (count <= 0) return 0;
  if (*left == 0) {
    // The benchmarks' clients write a head in one piece.
    received[count] = 0;
    char *end = strstr(received, "\r\n\r\n"), *length = strstr(received, "Content-Length:");
    if (!end || !length) return 0;
    *left = (end + 4 - received) + atoll(strchr(length, ':') + 1);
  }
  *left -= count;
  return *left > 0 || send(peer, reply, reply_bytes, MSG_NOSIGNAL) == (ssize_t)reply_bytes;
}

int main(int count, char **arguments) {
  if (count != 3) return 2;
  size_t body = atoll(arguments[2]);
  reply = malloc(64 + body);
  size_t head = sprintf(reply, "HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n", body);
  memset(reply + head, ' ', body);
  reply_bytes = head + body;

  struct pollfd sockets[1 + MOST_PEERS] = {{atoi(arguments[1]), POLLIN, 0}};
  long long left[1 + MOST_PEERS];
  for (int open = 1; poll(sockets, open, -1) > 0;) {
    for (int own = open - 1; own > 0; own--) {
      if (sockets[own].revents && !serve(sockets[own].fd, &left[own])) {
        close(sockets[own].fd);
        sockets[own] = sockets[--open];
        left[own] = left[open];
      }
    }
    if (sockets[0].revents && open <= MOST_PEERS) {
      int peer = accept(sockets[0].fd, NULL, NULL), yes = 1;
      setsockopt(peer, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
      sockets[open] = (struct pollfd){peer, POLLIN, 0};
      left[open++] = 0;
    }
  }
  return 1;
}
