// A DLL that ledger.c imports, and under another name loads while it runs.
_Thread_local int plugin_calls = 40;

__declspec(dllexport) int plugin_triple(int value) {
    plugin_calls++;
    int result = value * 3; // in plugin
    return result;
}

// Read-only, yet the loader changes it wherever the DLL is not at its base.
__attribute__((used)) const char *const plugin_labels[] = {"first", "second"};

__declspec(dllexport) const char *plugin_label(void) { return plugin_labels[plugin_calls & 1]; }
