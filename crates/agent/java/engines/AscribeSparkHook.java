package java.lang;

/** Where Spark is hooked. None of these methods runs for each row. */
enum AscribeSparkHook {
    GENERATE(Need.ESSENTIAL, "sql.execution.WholeStageCodegenExec", "doCodeGen", 0, At.ALL),
    PRODUCE(Need.ESSENTIAL, "sql.execution.CodegenSupport", "produce", 2, At.BOTH),
    CONSUME(Need.ESSENTIAL, "sql.execution.CodegenSupport", "consume", 3, At.BOTH),
    EXPRESSION(Need.USEFUL, "sql.catalyst.expressions.Expression", "genCode", 1, At.EXIT),
    ALIAS(Need.USEFUL, "sql.catalyst.expressions.Alias", "genCode", 1, At.EXIT),
    PROJECTION(Need.USEFUL, "~GenerateUnsafeProjection$", "canonicalize", 1, At.EXIT),
    STATE(Need.USEFUL, "~CodegenContext", "addMutableState", 5, At.EXIT),
    FUNCTION(Need.USEFUL, "~CodegenContext", "addNewFunction", 3, At.ENTRY),
    CLASS_SIZE(Need.USEFUL, "~CodegenContext", "addNewFunctionToClass", 3, At.EXIT),
    BLOCK_LENGTH(Need.USEFUL, "~Block", "length", 0, At.EXIT),
    CODE_LENGTH(Need.USEFUL, "~CodeFormatter$", "stripExtraNewLinesAndComments", 1, At.ENTRY),
    FORMAT(Need.USEFUL, "~CodeFormatter$", "format", 2, At.ENTRY),
    COMPILE(Need.USEFUL, "~CodeGenerator$", "compile", 1, At.ENTRY),
    JANINO(Need.ESSENTIAL, "org.codehaus.commons.compiler.Cookable", "cook", 2, At.ENTRY),
    JAVAC(Need.IF_PRESENT, "~JdkCodeCompiler$", "doCompile", 5, At.ENTRY),
    JAVAC_OPTIONS(Need.IF_PRESENT, "~JdkCodeCompiler$", "compileOptions", 0, At.EXIT),
    JAVAC_OUTPUT(Need.IF_PRESENT, "~JdkCodeCompiler$InMemoryClassFile", "toBytes", 0, At.EXIT),

    ANALYZED(Need.USEFUL, "sql.execution.QueryExecution", "assertAnalyzed", 0, At.EXIT),
    PYTHON_CALL(Need.IF_PRESENT, "py4j.commands.CallCommand", "execute", 3, At.ENTRY),

    EXECUTE(Need.ESSENTIAL, "sql.execution.SparkPlan", "execute", 0, At.EXIT),
    EXECUTE_COLUMNAR(Need.ESSENTIAL, "sql.execution.SparkPlan", "executeColumnar", 0, At.EXIT),
    EXECUTE_WRITE(Need.USEFUL, "sql.execution.SparkPlan", "executeWrite", 1, At.EXIT),
    SHUFFLE(Need.ESSENTIAL, "sql.execution.exchange.ShuffleExchangeExec", "inputRDD", 0, At.ENTRY),
    TOP(Need.USEFUL, "sql.execution.TakeOrderedAndProjectExec", "executeCollect", 0, At.ENTRY),
    LIMIT(Need.USEFUL, "sql.execution.CollectLimitExec", "executeCollect", 0, At.ENTRY),
    CACHE(Need.USEFUL, "sql.execution.columnar.InMemoryTableScanExec", "baseCacheRDD", 0, At.ENTRY),
    WRITE(Need.USEFUL, "sql.execution.command.DataWritingCommandExec", "sideEffectResult", 0, At.ENTRY),
    WRITE_TABLE(Need.USEFUL, "sql.execution.datasources.v2.V2TableWriteExec", "writeWithV2", 1, At.ENTRY),
    BROADCAST(Need.USEFUL, "sql.execution.exchange.BroadcastExchangeExec", "$anonfun$relationFuture$1", 1, At.ALL),
    PLAN(Need.USEFUL, "sql.execution.SparkPlanInfo$", "fromSparkPlan", 1, At.EXIT),
    EVENT(Need.ESSENTIAL, "scheduler.LiveListenerBus", "post", 1, At.ENTRY),
    SUBMIT(Need.ESSENTIAL, "scheduler.TaskSchedulerImpl", "submitTasks", 1, At.ENTRY),

    TASK(Need.ESSENTIAL, "executor.Executor$TaskRunner", "run", 0, At.ALL),
    PARTITION(Need.USEFUL, "rdd.RDD", "iterator", 2, At.ALL),
    TASK_CONTEXT(Need.USEFUL, "TaskContext$", "setTaskContext", 1, At.ENTRY),
    PYTHON(Need.USEFUL, "SparkEnv", "createPythonWorker", At.ANY_ARITY, At.EXIT);

    enum Need {
        /** Without it, operators would be wrong. */
        ESSENTIAL,
        USEFUL,
        /** Not every version has its class. */
        IF_PRESENT
    }

    /** The agent reads these numbers. */
    static final class At {
        static final int ENTRY = 1;
        static final int EXIT = 2;
        static final int BOTH = ENTRY | EXIT;
        /** Also when the method throws. */
        static final int ALL = BOTH | 4;
        static final int ANY_ARITY = -1;

        private At() {}
    }

    static final String CODEGEN = "org.apache.spark.sql.catalyst.expressions.codegen.";

    final Need need;
    final String owner;
    final String method;
    final int arity;
    final int places;

    /** A class lies in Spark's package unless it names another, and "~" stands for {@link #CODEGEN}. */
    AscribeSparkHook(Need need, String owner, String method, int arity, int places) {
        this.need = need;
        this.owner = owner.startsWith("org.") || owner.startsWith("py4j.") ? owner
                : owner.startsWith("~") ? CODEGEN + owner.substring(1) : "org.apache.spark." + owner;
        this.method = method;
        this.arity = arity;
        this.places = places;
    }

    @Override
    public String toString() {
        return owner.substring(owner.lastIndexOf('.') + 1) + "." + method;
    }
}
