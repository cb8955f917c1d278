// Threads that wait for things of every kind. Once they all do, the main thread stops the program.
#include <condition_variable>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <memory>
#include <mutex>
#include <pthread.h>
#include <shared_mutex>
#include <thread>
#include <unistd.h>
#define APART __attribute__((noinline))

struct Account {
    long balance;
    std::mutex lock;
};

struct Bank {
    Account accounts[2];
    std::shared_mutex rates;
    std::condition_variable opened;
} bank;

pthread_barrier_t both;

APART void transfer(Account *from, Account *to) {
    std::lock_guard<std::mutex> first(from->lock);
    pthread_barrier_wait(&both);
    std::lock_guard<std::mutex> second(to->lock); // transferring
    to->balance++;
}

APART void quote() {
    std::shared_lock<std::shared_mutex> reading(bank.rates);
}

APART void queue_up() {
    std::mutex mine;
    std::unique_lock<std::mutex> held(mine);
    for (;;) bank.opened.wait(held);
}

APART void twice(std::shared_ptr<Account> account) {
    account->lock.lock();
    account->lock.lock();
    account->balance++;
}

APART void listen(int descriptor) {
    char byte;
    while (read(descriptor, &byte, 1)) {}
}

pthread_mutex_t robust, inheriting;

APART void relock(pthread_mutex_t *mutex) {
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    if (mutex == &robust) pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    else pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(mutex, &kind);
    for (;;) pthread_mutex_lock(mutex);
}

bool all_wait() {
    for (auto &task : std::filesystem::directory_iterator("/proc/self/task")) {
        std::string id, name, state;
        std::ifstream(task.path() / "stat") >> id >> name >> state;
        if (state != "S" && id != std::to_string(getpid())) return false;
    }
    return true;
}

int main(int argc, char **) {
    int ends[2];
    if (pipe(ends)) return 1;
    pthread_barrier_init(&both, nullptr, 2);
    bank.rates.lock();
    std::thread one(transfer, &bank.accounts[0], &bank.accounts[1]);
    std::thread(transfer, &bank.accounts[1], &bank.accounts[0]).detach();
    std::thread(quote).detach();
    std::thread(queue_up).detach();
    std::thread(twice, std::make_shared<Account>()).detach();
    std::thread(listen, ends[0]).detach();
    std::thread([&] { one.join(); }).detach();
    std::thread(relock, &robust).detach();
    std::thread(relock, &inheriting).detach();
    // One look can catch a thread in a passing wait.
    for (int looks = 0; looks < 20; std::this_thread::yield()) looks = all_wait() ? looks + 1 : 0;
    raise(argc > 1 ? SIGABRT : SIGINT);
}
