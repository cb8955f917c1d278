struct link { int id; struct link *next; };

int fourth(struct link *head) {
    return head->next->next->next->id;
}

int main(void) {
    struct link second = {2, 0}, first = {1, &second};
    return fourth(&first);
}
