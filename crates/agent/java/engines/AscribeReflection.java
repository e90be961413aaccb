package java.lang;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** Reaches an engine's objects by reflection, so that one build serves each of its versions, and of Scala's. */
final class AscribeReflection {
    private static final class Shape {
        /** The names of a class and its supertypes, without their packages. */
        final Set<String> types = new HashSet<>();
        final Map<String, Method> methods = new ConcurrentHashMap<>();
        final Map<String, Field> fields = new ConcurrentHashMap<>();

        void add(Class<?> type) {
            if (type != null && types.add(simpleName(type))) {
                add(type.getSuperclass());
                for (Class<?> implemented : type.getInterfaces()) {
                    add(implemented);
                }
            }
        }
    }

    private static final ClassValue<Shape> SHAPES = new ClassValue<Shape>() {
        @Override
        protected Shape computeValue(Class<?> type) {
            Shape shape = new Shape();
            shape.add(type);
            return shape;
        }
    };

    private AscribeReflection() {}

    static String simpleName(Class<?> type) {
        return type.getName().substring(type.getName().lastIndexOf('.') + 1);
    }

    static boolean is(Object object, String type) {
        return object != null && SHAPES.get(object.getClass()).types.contains(type);
    }

    /** A class of the loader of {@code neighbour}, or null. It is not initialised. */
    static Class<?> find(Object neighbour, String name) {
        try {
            return Class.forName(name, false, neighbour.getClass().getClassLoader());
        } catch (ClassNotFoundException | LinkageError absent) {
            return null;
        }
    }

    static Object module(Object neighbour, String name) throws ReflectiveOperationException {
        return find(neighbour, name + "$").getField("MODULE$").get(null);
    }

    private static Method lookUp(Class<?> type, String name, int arity) throws NoSuchMethodException {
        for (Class<?> owner = type; owner != null; owner = owner.getSuperclass()) {
            for (Method method : owner.getDeclaredMethods()) {
                if (method.getParameterCount() == arity && method.getName().equals(name)) {
                    return method;
                }
            }
        }
        for (Method inherited : type.getMethods()) {
            if (inherited.getParameterCount() == arity && inherited.getName().equals(name)) {
                return inherited;
            }
        }
        throw new NoSuchMethodException(simpleName(type) + "." + name);
    }

    static Object call(Object object, String name, Object... arguments) throws ReflectiveOperationException {
        Map<String, Method> methods = SHAPES.get(object.getClass()).methods;
        Method method = methods.get(name);
        if (method == null) {
            method = lookUp(object.getClass(), name, arguments.length);
            method.setAccessible(true);
            methods.put(name, method);
        }
        return method.invoke(object, arguments);
    }

    /** The field of that name in the object's class, or in its nearest superclass that has one. */
    static Field field(Object object, String name) throws NoSuchFieldException {
        Map<String, Field> fields = SHAPES.get(object.getClass()).fields;
        for (Class<?> owner = object.getClass(); !fields.containsKey(name); owner = owner.getSuperclass()) {
            if (owner == null) {
                throw new NoSuchFieldException(name);
            }
            for (Field field : owner.getDeclaredFields()) {
                if (field.getName().equals(name)) {
                    field.setAccessible(true);
                    fields.put(name, field);
                }
            }
        }
        return fields.get(name);
    }

    static Object read(Object object, String field) throws ReflectiveOperationException {
        return field(object, field).get(object);
    }

    /** Calls a chain of getters. */
    static Object get(Object object, String... getters) throws ReflectiveOperationException {
        for (String getter : getters) {
            object = call(object, getter);
        }
        return object;
    }

    static long number(Object object, String... getters) throws ReflectiveOperationException {
        return ((Number) get(object, getters)).longValue();
    }

    /** An Option's value, or null. */
    static Object orNull(Object option) throws ReflectiveOperationException {
        return is(option, "Some") ? call(option, "value") : null;
    }

    /** The elements of a collection or an iterator. */
    static List<Object> list(Object elements) throws ReflectiveOperationException {
        List<Object> list = new ArrayList<>();
        if (elements instanceof Iterable) {
            ((Iterable<?>) elements).forEach(list::add);
            return list;
        }
        Object iterator = is(elements, "Iterator") ? elements : call(elements, "iterator");
        while ((Boolean) call(iterator, "hasNext")) {
            list.add(call(iterator, "next"));
        }
        return list;
    }
}
