#!/bin/sh
# A start script as build tools generate it, with no exec: it does not forward TERM.
JAVA_OPTS=${JAVA_OPTS:--Xmx128m}
for jar in spring3-core spring3-beans spring3-context spring3-aop spring3-expression commons-logging tomcat10-embed-core jakarta-annotation-api; do
	CLASSPATH=$CLASSPATH:/usr/share/java/$jar.jar
done
java $JAVA_OPTS -cp "$CLASSPATH" Shop.java
echo "the JVM has ended"
