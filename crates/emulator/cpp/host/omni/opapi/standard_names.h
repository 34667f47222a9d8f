// CANN's `make_op_executor.h` opens this namespace, and its users rely on that.
using namespace std;
