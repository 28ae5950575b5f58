/* The least that a load sensor can do: answer each line with a ready-made report, read from a file. */
#include <fcntl.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	static char report[1 << 18], request[64];
	ssize_t size = argc == 2 ? read(open(argv[1], O_RDONLY), report, sizeof report) : -1;
	while (size > 0 && read(0, request, sizeof request) > 0 && request[0] != 'q')
		if (write(1, report, size) != size)
			return 1;
	return size <= 0;
}
