package java.lang;

import java.lang.ref.ReferenceQueue;
import java.lang.ref.WeakReference;
import java.util.HashMap;
import java.util.Map;

/** Maps objects by identity, since equal plans are different operators, and keeps none of them alive. */
final class AscribeWeakMap<V> {
    private static final class Key extends WeakReference<Object> {
        private final int hash;

        Key(Object object, ReferenceQueue<Object> queue) {
            super(object, queue);
            hash = System.identityHashCode(object);
        }

        @Override
        public int hashCode() {
            return hash;
        }

        @Override
        public boolean equals(Object other) {
            return other == this || other instanceof Key && get() != null && ((Key) other).get() == get();
        }
    }

    private final ReferenceQueue<Object> collected = new ReferenceQueue<>();
    private final Map<Key, V> entries = new HashMap<>();

    synchronized V get(Object object) {
        return entries.get(new Key(object, null));
    }

    /** Returns the value that the object has from now on. */
    synchronized V putIfAbsent(Object object, V value) {
        for (Object dead = collected.poll(); dead != null; dead = collected.poll()) {
            entries.remove(dead);
        }
        V known = entries.putIfAbsent(new Key(object, collected), value);
        return known == null ? value : known;
    }
}
