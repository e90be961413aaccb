package java.lang;

/** Writes one JSON object. */
final class AscribeJson {
    private final StringBuilder text = new StringBuilder("{");

    static AscribeJson fact(String kind) {
        return new AscribeJson().put("fact", kind);
    }

    /** A value is a string, a number, a boolean, an object, or a list of any but strings. Null is left out. */
    AscribeJson put(String key, Object value) {
        if (value != null) {
            text.append(text.length() > 1 ? ",\"" : "\"").append(key).append("\":");
            if (value instanceof String) {
                quote((String) value);
            } else {
                text.append(value);
            }
        }
        return this;
    }

    private void quote(String value) {
        text.append('"');
        for (int index = 0; index < value.length(); index++) {
            char next = value.charAt(index);
            if (next < ' ' || next == '"' || next == '\\') {
                text.append("\\u00").append(Character.forDigit(next >> 4, 16)).append(Character.forDigit(next & 15, 16));
            } else {
                text.append(next);
            }
        }
        text.append('"');
    }

    @Override
    public String toString() {
        return text + "}";
    }
}
