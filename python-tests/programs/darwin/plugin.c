/* A library that is loaded late. */
long factor = 3;

long scale(long amount) {
    return amount * factor; /* scale */
}
