// A DLL that ledger.c imports, and under another name loads while it runs.
_Thread_local int plugin_calls = 40;

__declspec(dllexport) int plugin_triple(int value) {
    plugin_calls++;
    int result = value * 3; // in plugin
    return result;
}
