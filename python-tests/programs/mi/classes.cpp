struct Base { int id = 1; };
class Account : public Base {
 public:
  int balance = 2;
  Base *parent = nullptr;
 protected:
  char grade = 'a';
 private:
  long secret[2] = {3, 4};
};

template <class T> T same(T value) {
  return value;
}

int main() {
  Account account;
  int &alias = account.balance;
  alias += same(1) + same(2.0);  // ready
  try { throw 1; } catch (int) {}
  return 0;
}
