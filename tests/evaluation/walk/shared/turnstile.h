/* In the folder TURNSTILE, each step adds a byte to the file "steps". Once that has more than the file "hold" says,
   a step creates "held", and waits until "hold" is gone. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static FILE *open_in_turnstile(const char *name, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("TURNSTILE"), name);
    return fopen(path, mode);
}

static int must_wait(long taken) {
    FILE *hold = open_in_turnstile("hold", "r");
    long allowed;
    if (!hold) return 0;
    int is_over = fscanf(hold, "%ld", &allowed) == 1 && taken > allowed;
    fclose(hold);
    return is_over;
}

static void pass_turnstile(void) {
    if (!getenv("TURNSTILE")) return;
    FILE *steps = open_in_turnstile("steps", "a");
    fputc('.', steps);
    long taken = ftell(steps);
    fclose(steps);
    if (must_wait(taken)) fclose(open_in_turnstile("held", "w"));
    while (must_wait(taken)) usleep(20000);
}
