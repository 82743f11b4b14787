/* In a guest: copies frames between /dev/simhca and the serial port that is its standard input. */
#include "../frame.h"

#include <err.h>
#include <fcntl.h>
#include <unistd.h>

static struct {
    struct frame frame;
    char payload[FRAME_MAX_PAYLOAD];
} buffer;

static void read_port(void *to, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = read(STDIN_FILENO, (char *)to + done, size - done);
        if (got <= 0)
            errx(1, "the relay is gone");
        done += got;
    }
}

static void pump_out(int wire)
{
    for (ssize_t size; (size = read(wire, &buffer, sizeof buffer)) > 0;)
        if (write(STDIN_FILENO, &buffer, size) != size)
            err(1, "cannot write to the relay");
    err(1, "cannot read a frame");
}

static void pump_in(int wire)
{
    for (;;) {
        read_port(&buffer.frame, sizeof buffer.frame);
        if (buffer.frame.length > sizeof buffer.payload)
            errx(1, "a frame of %u bytes", buffer.frame.length);
        read_port(buffer.payload, buffer.frame.length);
        if (write(wire, &buffer, sizeof buffer.frame + buffer.frame.length) < 0)
            err(1, "cannot deliver a frame");
    }
}

int main(void)
{
    int wire = open("/dev/simhca", O_RDWR);
    if (wire < 0)
        err(1, "cannot open /dev/simhca");
    pid_t child = fork();
    if (child < 0)
        err(1, "fork");
    (child ? pump_in : pump_out)(wire);
}
