"""Connects to a GLib signal. The package says where the headers are, and GLib's macros do the rest."""

import callbridge as cb

gio = cb.load("gio-2.0", header="gio/gio.h", package="gio-2.0")


def activated(action, parameter, data):
    name = cb.string(gio.g_action_get_name(gio.G_ACTION(action)))
    print(name, "was activated with", gio.g_variant_get_int32(parameter), "and", gio.GPOINTER_TO_INT(data))


action = gio.g_simple_action_new("count", gio.G_VARIANT_TYPE_INT32)
print(cb.string(gio.G_OBJECT_TYPE_NAME(action)), gio.G_IS_ACTION(action), gio.G_IS_FILE(action))

handler = gio.callback("void (GSimpleAction *, GVariant *, gpointer)", activated)
gio.g_signal_connect(action, "activate", gio.G_CALLBACK(handler), gio.GINT_TO_POINTER(7))
gio.g_action_activate(gio.G_ACTION(action), gio.g_variant_new_int32(42))
gio.g_object_unref(action)
